(() => {
  const form = document.getElementById("slider");
  const fields = form.elements;
  // Each step's counts are indexed [actual][predicted], the negative class first.
  const { thresholds, counts, costs } = JSON.parse(form.dataset.steps);
  const format = (value, digits) =>
    Number.isFinite(value)
      ? Number(value.toFixed(digits)).toLocaleString("en", { minimumFractionDigits: digits })
      : "undefined";

  const costOf = ([[tn, fp], [fn, tp]]) =>
    (tn * costs[0][0] + fp * fields.alarm.value + fn * fields.miss.value + tp * costs[1][1]) /
    (tn + fp + fn + tp);

  function update() {
    const step = Math.round(fields.level.value * 100);
    const [[tn, fp], [fn, tp]] = counts[step];
    const total = tn + fp + fn + tp;
    for (const [name, count] of Object.entries({ tn, fp, fn, tp })) {
      fields[name].value = format(count, Number.isInteger(count) ? 0 : 1);
    }
    const all = counts.map(costOf);
    fields.shown.value = format(thresholds[step], 2);
    fields.accuracy.value = format((tn + tp) / total, 3);
    fields.precision.value = format(tp / (tp + fp), 3);
    fields.recall.value = format(tp / (tp + fn), 3);
    fields.cost.value = format(all[step], 3);
    fields.cheapest.value = format(thresholds[all.indexOf(Math.min(...all))], 2);
  }

  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  update();
})();
