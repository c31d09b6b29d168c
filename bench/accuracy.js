/** Feeds each case's tokens to a site, and gives back every level's top token at every step, for each lens. */
export default async function (siteUrl, { cases, precisions }) {
  const { load } = await import(new URL("steerscope.js", siteUrl));
  const results = [];
  for (const precision of precisions) {
    for (const rows of [1, 2]) {
      const model = await load({ backend: "webgpu", precision, rows });
      for (const lens of Object.keys(cases[0].tops)) {
        const tops = [];
        for (const { promptIds, forceTokens } of cases) {
          for await (const step of model.generate({ promptIds, forceTokens, lens, rows: Array(rows).fill({}) })) {
            tops.push(Array.from(step.rows.at(-1).lens.ids.filter((_, cell) => cell % 10 === 0)));
          }
        }
        const { replay, notices } = model;
        results.push({ lens, precision: model.precision, rows, replay, notices, tops });
      }
      model.dispose();
    }
  }
  return results;
}
