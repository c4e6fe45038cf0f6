// Shows HTML that the server has escaped, and reports clicks on anything with a data-send attribute.
export default function ({ data: { html }, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".panel");
  if (root.shown !== html) {
    const scrolled = [...root.querySelectorAll(".scroll")].map((box) => box.scrollTop);
    const focused = root.getRootNode().activeElement?.dataset.send;
    root.innerHTML = root.shown = html;
    root.querySelectorAll(".scroll").forEach((box, n) => (box.scrollTop = scrolled[n] ?? 0));
    if (focused) root.querySelector(`[data-send="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  }
  root.onclick = (event) => {
    const target = event.target.closest("[data-send]");
    if (target) setTriggerValue("click", JSON.parse(target.dataset.send));
  };
}
