/** Feeds each case's tokens to a site, and gives back every level's top token at every step. */
export default async function (siteUrl, { cases, precisions }) {
  const { load } = await import(new URL("steerscope.js", siteUrl));
  const results = [];
  for (const precision of precisions) {
    for (const rows of [1, 2]) {
      const model = await load({ backend: "webgpu", precision, rows });
      const tops = [];
      for (const { promptIds, forceTokens } of cases) {
        for await (const step of model.generate({ promptIds, forceTokens, rows: Array(rows).fill({}) })) {
          tops.push(step.rows.at(-1).lens.ids.filter((_, cell) => cell % 10 === 0));
        }
      }
      results.push({ precision: model.precision, rows, replay: model.replay, notices: model.notices, tops });
      model.dispose();
    }
  }
  return results;
}
