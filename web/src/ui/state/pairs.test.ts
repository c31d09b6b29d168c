import { expect, test } from "vitest";
import { readPairs, writePairs } from "./pairs";

const PLAIN = [
  { positive: "Yes, gladly; at once.", negative: "No." },
  { positive: '"Bravo," she said.', negative: "Boo." },
];
const [FIRST, SECOND] = ["Yes, gladly; at once.\tNo.", '"Bravo," she said.\tBoo.'];

test.each([
  ["two boxes", 'Yes, gladly; at once.\n\n"Bravo," she said.\n', "No.\r\nBoo."],
  ["two boxes with headings", "Rejected\nNo.\nBoo.", 'Chosen\nYes, gladly; at once.\n"Bravo," she said.'],
  ["two columns", `${FIRST}\r\n\t\r\n${SECOND}\r\n`, " "],
  ["empty columns around them", `\t${FIRST}\t\n\t${SECOND}\t`, ""],
  ["a title and a header", `My pairs\t\n\nPositive\tNEGATIVE\n${FIRST}\n${SECOND}`, ""],
  [
    "a header in another order",
    'rejected\tchosen\tnote\nNo.\tYes, gladly; at once.\tx\nBoo.\t"Bravo," she said.',
    "",
  ],
  ["a CSV file", 'positive,negative\n"Yes, gladly; at once.",No.\n"""Bravo,"" she said.",Boo.\n', ""],
  ["semicolons", 'positive;negative\n"Yes, gladly; at once.";No.\n"""Bravo,"" she said.";Boo.', ""],
])("%s give the same pairs", (_, more, less) => {
  expect(readPairs({ more, less })).toEqual(PLAIN);
});

test.each([
  ["a\nb\nc", "x", "have 3 and 1 lines"],
  ["a\n\nb\nc", "x\ny\n\nz", "Row 2 lacks"],
  ["a\tb\tc", "", "a first row that names them"],
  ["Yes, gladly.\nYes, sir.", "", "its opposite in the second box"],
  ["a\tb\nc", "", "Row 2 lacks"],
  ["a\tb\nc\td\te", "", "Row 2 has a cell too many"],
])("%j beside %j is refused with the reason", (more, less, message) => {
  expect(() => readPairs({ more, less })).toThrow(message);
});

test.each([
  [
    ['"Ahoy!"', '"Hello."'],
    ['"Arr, matey', "Hi"],
    ['He be 6"', "He is tall"],
  ],
  [
    ["good", "bad"],
    ["positive", "negative"],
    ["great", "awful"],
  ],
])("examples that only look like quoting or a header stay as they are", (...rows) => {
  const pairs = rows.map(([positive, negative]) => ({ positive, negative }));
  expect(readPairs({ more: rows.map((cells) => cells.join("\t")).join("\n"), less: "" })).toEqual(pairs);
  expect(readPairs(writePairs(pairs))).toEqual(pairs);
});

test.each([
  [[...PLAIN, { prompt: "Well?", positive: 'One\n"two"', negative: "a\tb" }]],
  [[{ positive: "chosen", negative: "rejected" }, ...PLAIN]],
])("pairs that need a table come back from the boxes as they went in", (pairs) => {
  expect(readPairs(writePairs(pairs))).toEqual(pairs);
});
