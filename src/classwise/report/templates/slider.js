(() => {
  const form = document.getElementById("slider");
  const fields = form.elements;
  // Each step's counts are indexed [actual][predicted], the negative class first.
  const { thresholds, counts, costs, start } = JSON.parse(form.dataset.steps);

  // As classwise.numerals.format_score writes it.
  function score(value) {
    if (!Number.isFinite(value)) return "–";
    const size = Math.abs(value);
    let digits = { minimumFractionDigits: 3, maximumFractionDigits: 3 };
    if (size >= 1000) digits = { maximumFractionDigits: 0 };
    else if (size >= 10) digits = { maximumSignificantDigits: 4 };
    else if (size >= 1e-6 && size < 1e-3)
      digits = { minimumSignificantDigits: 2, maximumSignificantDigits: 2 };
    return value.toLocaleString("en", { ...digits, roundingMode: "halfEven" });
  }

  // An empty box has no number, and so gives no cost.
  const costOf = ([[tn, fp], [fn, tp]]) =>
    (tn * costs[0][0] +
      fp * fields.alarm.valueAsNumber +
      fn * fields.miss.valueAsNumber +
      tp * costs[1][1]) /
    (tn + fp + fn + tp);

  // Of equally cheap steps, the one nearest to the model's own. Undefined without costs.
  function cheapestStep() {
    const all = counts.map(costOf);
    const least = Math.min(...all);
    const tied = [...all.keys()].filter((step) => all[step] === least);
    return tied.sort((a, b) => Math.abs(a - start) - Math.abs(b - start))[0];
  }

  function update() {
    const step = fields.level.valueAsNumber;
    const [[tn, fp], [fn, tp]] = counts[step];
    for (const [name, count] of Object.entries({ tn, fp, fn, tp })) {
      fields[name].value = count.toLocaleString("en", { maximumFractionDigits: 1 });
    }
    fields.shown.value = fields.typed.value = thresholds[step];
    fields.level.setAttribute("aria-valuetext", thresholds[step]);
    fields.accuracy.value = score((tn + tp) / (tn + fp + fn + tp));
    fields.precision.value = score(tp / (tp + fp));
    fields.recall.value = score(tp / (tp + fn));
    fields.cost.value = score(costOf(counts[step]));

    const cheapest = cheapestStep();
    const hasCosts = cheapest !== undefined;
    fields.cheapest.value = hasCosts ? thresholds[cheapest] : "–";
    fields.least.value = hasCosts ? score(costOf(counts[cheapest])) : "–";
    fields.hint.value = hasCosts ? "" : "Type a number in both boxes.";
    fields.go.disabled = !hasCosts || cheapest === step;
  }

  fields.go.addEventListener("click", () => {
    fields.level.value = cheapestStep();
    update();
  });
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  update();
})();
