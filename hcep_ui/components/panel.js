// Shows HTML that the server has escaped, and reports clicks on anything with a data-send attribute.
// Pointing at anything with a data-map attribute shows that layer of a photo, in whichever panel holds it.
export default function ({ data: { html }, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".panel");
  if (root.shown !== html) {
    const scrolled = [...root.querySelectorAll(".scroll")].map((box) => box.scrollTop);
    const focused = root.getRootNode().activeElement?.dataset.send;
    root.innerHTML = root.shown = html;
    root.querySelectorAll(".scroll").forEach((box, n) => (box.scrollTop = scrolled[n] ?? 0));
    if (focused) root.querySelector(`[data-send="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
    showLayer(root, null);
  }
  root.onclick = (event) => {
    const target = event.target.closest("[data-send]");
    if (target) setTriggerValue("click", JSON.parse(target.dataset.send));
  };

  const listening = new AbortController();
  const options = { signal: listening.signal };
  const announce = (name) => window.dispatchEvent(new CustomEvent("hcep-map", { detail: name }));
  const pointed = (event) => announce(event.target.closest("[data-map]")?.dataset.map);
  root.addEventListener("mouseover", pointed, options);
  root.addEventListener("focusin", pointed, options);
  root.addEventListener("mouseleave", () => announce(null), options);
  window.addEventListener("hcep-map", (event) => showLayer(root, event.detail), options);
  return () => listening.abort();
}

function showLayer(root, name) {
  const maps = root.querySelector(".maps");
  if (!maps) return;
  const layers = [...maps.querySelectorAll("[data-layer]")];
  const wanted = layers.some((layer) => layer.dataset.layer === name) ? name : maps.dataset.first;
  layers.forEach((layer) => layer.classList.toggle("shown", layer.dataset.layer === wanted));
}
