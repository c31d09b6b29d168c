// Drives the real page as a visitor would, and times it:
//
//     python -m bench.browser.probe dist bench/page-latency.js --timeout 300
//
// A move is timed from when it was due, so that waiting for a busy page counts, until the frame that holds the
// new reply's first token has been drawn.
// Options: moves (20), tokens (256), query (such as "?backend=cpu").

const PROMPT = "Write a long story about a lighthouse keeper, in ten chapters.";
export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const rounded = (milliseconds) => Math.round(milliseconds * 10) / 10;
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function openPage(url) {
  const frame = Object.assign(document.createElement("iframe"), { src: url });
  frame.style.cssText = "position: fixed; inset: 0; width: 100vw; height: 100vh; border: 0";
  document.body.append(frame);
  await new Promise((resolve) => frame.addEventListener("load", resolve));
  const view = frame.contentWindow;
  const find = (selector) => view.document.querySelector(selector);

  function until(condition) {
    return new Promise((resolve, reject) => {
      const check = () => {
        const problem = find(".problem");
        if (!problem && !condition()) return;
        watcher.disconnect();
        if (problem) reject(new Error(problem.textContent));
        else resolve();
      };
      const watcher = new view.MutationObserver(check);
      watcher.observe(view.document, {
        subtree: true,
        childList: true,
        attributes: true,
        characterData: true,
      });
      check();
    });
  }

  function enter(input, value) {
    input.value = value;
    input.dispatchEvent(new view.Event("input", { bubbles: true }));
  }
  return { view, find, until, enter };
}

/** The page changes in an animation frame, so the next task comes after that frame's layout and paint. */
export const drawn = () => pause(0);

async function timeMoves({ find, until, enter }, moves, restMs) {
  const slider = find("input[type=range]");
  const times = [];
  let midReply = 0;
  for (let move = 0; move < moves; move++) {
    const wait = restMs + Math.floor(Math.random() * 17);
    const start = performance.now() + wait;
    await pause(wait);
    if (find(".replies[aria-busy=true]")) midReply++;
    const before = find(".reply-card.steered .reply-head span").textContent;
    enter(slider, slider.max * (slider.valueAsNumber > slider.max * 0.3 ? 0.2 : 0.4));
    await until(() => find(".reply-card.steered .reply-head span").textContent !== before);
    await drawn();
    times.push(rounded(performance.now() - start));
  }
  return { medianMs: median(times), midReply, times };
}

async function timeStream({ view, find, until }) {
  const longTasksMs = [];
  const watcher = new view.PerformanceObserver((list) => {
    longTasksMs.push(...list.getEntries().map(({ duration }) => duration));
  });
  watcher.observe({ type: "longtask" });
  const frames = [];
  let request = view.requestAnimationFrame(function tick() {
    frames.push(performance.now());
    request = view.requestAnimationFrame(tick);
  });
  const start = performance.now();
  find(".ask").requestSubmit();
  await until(() => find(".replies[aria-busy=true]"));
  await until(() => find(".replies[aria-busy=false]"));
  const elapsedMs = rounded(performance.now() - start);
  await pause(200);
  view.cancelAnimationFrame(request);
  watcher.disconnect();
  const gaps = frames.slice(1).map((time, at) => time - frames[at]);
  const tokens = [...view.document.querySelectorAll(".tokens.text")].map((list) => list.children.length);
  return { tokens, elapsedMs, longTasksMs, longestFrameGapMs: rounded(Math.max(...gaps)) };
}

export default async function measurePage(siteUrl, { moves = 20, tokens = 256, query = "" } = {}) {
  const link = new URLSearchParams({ v: 1, prompt: PROMPT, maxTokens: tokens });
  const page = await openPage(`${siteUrl}${query}#${link}`);
  const { view, find, until, enter } = page;
  await until(() => find("#engine")?.textContent);
  const slider = find("input[type=range]");
  enter(slider, slider.min * 0.3);
  find(".ask").requestSubmit();
  await until(() => find(".replies.live[aria-busy=false]"));

  const stream = await timeStream(page);
  find(".grid").scrollIntoView();
  await pause(500);
  const streamWithGrid = await timeStream(page);
  view.scrollTo(0, 0);
  await pause(500);
  const moveWhileStreaming = await timeMoves(page, moves, 150);
  const moveLateInReply = await timeMoves(page, moves, 500);
  const moveAfterMove = await timeMoves(page, moves, 0);

  [...view.document.querySelectorAll("button")]
    .find((button) => button.textContent === "More controls")
    .click();
  await until(() => find("input[type=number]"));
  const length = find("input[type=number][min='1']");
  length.value = 8;
  length.dispatchEvent(new view.Event("change"));
  find(".drawer-tab[aria-expanded=true]").click();
  const moveAtRest = await timeMoves(page, moves, 400);
  return {
    engine: find("#engine").textContent,
    viewport: [view.innerWidth, view.innerHeight],
    observesLongTasks: view.PerformanceObserver.supportedEntryTypes.includes("longtask"),
    stream,
    streamWithGrid,
    moveWhileStreaming,
    moveLateInReply,
    moveAfterMove,
    moveAtRest,
  };
}
