// Returns the text that leaves the page or its figure, or covers another in the same figure.
const found = document.documentElement.scrollWidth > innerWidth ? ["the page"] : [];
for (const box of document.querySelectorAll("figure > div"))
  if (box.scrollWidth > box.clientWidth + 1) found.push(box.parentNode.innerText.slice(0, 20));

const angleOf = (text) =>
  (Math.PI / 180) * (text.getAttribute("transform")?.match(/rotate\((\S+?)[ )]/)?.[1] ?? 0);

for (const svg of document.querySelectorAll("svg")) {
  const frame = svg.getBoundingClientRect();
  const texts = [...svg.querySelectorAll("text")];
  const boxes = texts.map((text) => text.getBoundingClientRect());

  function covers(i, j) {
    const [a, b, angle] = [boxes[i], boxes[j], angleOf(texts[i])];
    if (Math.min(a.right, b.right) - Math.max(a.left, b.left) <= 2) return false;
    if (Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) <= 2) return false;
    if (angle !== angleOf(texts[j]) || Math.abs(Math.sin(2 * angle)) < 0.01) return true;
    // The boxes of slanted labels always overlap, so compare the distance between their lines.
    const dx = (a.left + a.right - b.left - b.right) / 2;
    const dy = (a.top + a.bottom - b.top - b.bottom) / 2;
    const size = (parseFloat(texts[i].style.fontSize) * frame.width) / svg.viewBox.baseVal.width;
    return !(Math.abs(dy * Math.cos(angle) - dx * Math.sin(angle)) >= size);
  }

  boxes.forEach((a, i) => {
    const outside = Math.max(
      frame.left - a.left, a.right - frame.right, frame.top - a.top, a.bottom - frame.bottom);
    if (outside > 2 || boxes.slice(0, i).some((_, j) => covers(i, j))) found.push(texts[i].textContent);
  });
}
return found;
