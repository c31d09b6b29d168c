// Types words into the real page as a visitor would, and then tries a swap through its menu:
//
//     python -m bench.browser.probe dist bench/word-latency.js --timeout 300
//
// A word is timed from Enter until the frame that holds the steered reply's first token has been drawn.
// Every word is new to the engine.
// Options: words (a list), swaps (a list of [prompt, word, other]), tokens (48), query.

import { drawn, median, openPage, pause, rounded } from "./page-latency.js";

const PROMPT = "Describe your ideal weekend.";
const WORDS = [
  "volcano",
  "music",
  "hot air balloon",
  "winter",
  "chess",
  "Egypt",
  "coffee",
  "dinosaur",
  "money",
];
const SWAPS = [
  ["What is the capital of Italy?", "Italy", "Spain"],
  ["What language is spoken in Germany?", "Germany", "China"],
];

const steering = ({ find }) => find(".replies.live .steered .reply-head span")?.textContent ?? "";
const reply = ({ find }, row) => find(`.reply-card.${row} .tokens`).textContent;
const ended = ({ find, until }) => until(() => find(".replies.live[aria-busy=false]"));

/** From sending the form until the reply that is headed `heading` shows a token. */
async function timeForm(page, form, heading) {
  await pause(300 + Math.random() * 17);
  if (!form.isConnected) throw new Error("The form closed before it was sent.");
  const start = performance.now();
  form.requestSubmit();
  await page.until(() => steering(page).includes(heading) && page.find(".reply-card.steered [role=option]"));
  await drawn();
  const ms = rounded(performance.now() - start);
  await ended(page);
  return ms;
}

async function timeWord(page, word) {
  const { find, enter, until } = page;
  enter(find(".word-box input"), word);
  const ms = await timeForm(page, find(".word-box"), `${word} +`);
  const result = { word, ms, steering: steering(page), reply: reply(page, "steered") };
  // The page keeps only a few words.
  find(".slider.on .delete")?.click();
  await until(() => !steering(page).includes(word));
  await ended(page);
  return result;
}

async function timeSwap(page, [prompt, word, other]) {
  const { find, enter, until } = page;
  enter(find("#prompt"), prompt);
  find(".edits > button").click();
  await until(() => find(".word-menu"));
  enter(find(".word-menu [name=word]"), word);
  enter(find(".word-menu [name=other]"), other);
  const ms = await timeForm(page, find(".word-menu form"), `${word} → ${other}`);
  const result = {
    prompt,
    ms,
    steering: steering(page),
    plain: reply(page, "plain"),
    swapped: reply(page, "steered"),
  };
  find(".edits [aria-pressed=true]").click();
  await until(() => !steering(page).includes("→"));
  await ended(page);
  return result;
}

export default async function measureWords(
  siteUrl,
  { words = WORDS, swaps = SWAPS, tokens = 48, query = "" } = {},
) {
  const link = new URLSearchParams({ v: 1, prompt: PROMPT, maxTokens: tokens });
  const page = await openPage(`${siteUrl}${query}#${link}`);
  await page.until(() => page.find("#engine")?.textContent);
  page.find(".ask").requestSubmit();
  await ended(page);
  const unsteered = reply(page, "plain");

  const [typed, swapped] = [[], []];
  for (const word of words) typed.push(await timeWord(page, word));
  for (const swap of swaps) swapped.push(await timeSwap(page, swap));
  const [firstWordMs, ...later] = typed.map(({ ms }) => ms);
  // The first swap also makes the editing sessions, which stay in use.
  const afterSwaps = await timeWord(page, "garden");
  return {
    engine: page.find("#engine").textContent,
    firstWordMs,
    laterWordsMedianMs: median(later),
    laterWordsWorstMs: Math.max(...later),
    wordAfterSwapsMs: afterSwaps.ms,
    swapsMs: swapped.map(({ ms }) => ms),
    unsteered,
    words: typed,
    swaps: swapped,
  };
}
