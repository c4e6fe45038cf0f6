// Shows HTML that the server has escaped, and reports clicks on anything with a data-send attribute.
// A click also reports the text of the box beside it, and the ticked tiles if it says what to `do` with them.
// Anything with a data-key attribute answers to that key.
// Pointing at anything with a data-map attribute shows that layer of a photo, in whichever panel holds it.
export default function ({ data: { html }, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".panel");
  root.wanted = html;
  // A colleague's decision must not take a button away between the press and the release.
  if (!root.isPressed) redraw(root);
  root.onpointerdown = () => (root.isPressed = true);
  root.onclick = (event) => {
    const target = event.target.closest("[data-send]");
    // The second half of a double click would land on whatever has taken the button's place.
    if (target && event.detail < 2) {
      root.hasSent = true;
      setTriggerValue("click", report(root, target));
    }
    if (event.target.closest("[data-tick-all]")) tickAll(root);
  };

  root.listening?.abort(); // this runs at every redraw, but its clean-up only when the panel goes
  const listening = (root.listening = new AbortController());
  const options = { signal: listening.signal };
  const announce = (name) => window.dispatchEvent(new CustomEvent("hcep-map", { detail: name }));
  const pointed = (event) => announce(event.target.closest("[data-map]")?.dataset.map);
  root.addEventListener("mouseover", pointed, options);
  root.addEventListener("focusin", pointed, options);
  root.addEventListener("mouseleave", () => announce(null), options);
  window.addEventListener("hcep-map", (event) => showLayer(root, event.detail), options);
  const released = () => setTimeout(() => ((root.isPressed = false), redraw(root)));
  for (const type of ["pointerup", "pointercancel", "contextmenu"]) window.addEventListener(type, released, options);
  root.addEventListener("keydown", typeInBox, options);
  window.addEventListener("keydown", (event) => pressKey(root, event), options);
  return () => listening.abort();
}

function redraw(root) {
  if (root.shown === root.wanted) return;
  const scrolled = [...root.querySelectorAll(".scroll")].map((box) => box.scrollTop);
  const focused = root.getRootNode().activeElement?.dataset.send;
  const restoreInput = root.hasSent ? null : keepInput(root);
  root.innerHTML = root.shown = root.wanted;
  root.hasSent = false;
  restoreInput?.();
  root.querySelectorAll(".scroll").forEach((box, n) => (box.scrollTop = scrolled[n] ?? 0));
  if (focused) root.querySelector(`[data-send="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  showLayer(root, null);
}

// A colleague's decision redraws the panel, which must not undo what has been ticked or typed in it.
function keepInput(root) {
  const all = (selector) => [...root.querySelectorAll(selector)];
  const ticked = all("input:checked").map((tick) => tick.value);
  const typed = all(".field input").map((box) => [box.value, box === root.getRootNode().activeElement]);
  return () => {
    all("input[type=checkbox]").forEach((tick) => (tick.checked ||= ticked.includes(tick.value)));
    all(".field input").forEach((box, n) => {
      const [text, hasFocus] = typed[n] ?? [];
      if (text) box.value = text;
      if (hasFocus) box.focus({ preventScroll: true });
    });
  };
}

function report(root, button) {
  const sent = JSON.parse(button.dataset.send);
  const box = button.closest(".field")?.querySelector("input");
  if (box) sent.label = box.value;
  if (sent.do) sent.rows = [...root.querySelectorAll(":checked")].map((tick) => tick.value);
  return sent;
}

function tickAll(root) {
  const ticks = [...root.querySelectorAll("input[type=checkbox]")];
  const wanted = ticks.some((tick) => !tick.checked);
  ticks.forEach((tick) => (tick.checked = wanted));
}

function typeInBox(event) {
  const field = event.target.closest(".field");
  if (!field || !event.target.matches("input")) return;
  event.stopPropagation(); // Streamlit cannot see that this is typing, and has keys of its own
  if (event.key === "Enter") field.querySelector("button").click();
  if (event.key === "Escape") event.target.blur();
}

function pressKey(root, event) {
  const isTyping = event.composedPath()[0].matches?.("textarea, select, [role=combobox], input:not([type=checkbox])");
  if (!event.key || isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = root.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!target) return;
  event.preventDefault();
  target.matches("input") ? target.focus() : target.click();
}

function showLayer(root, name) {
  const maps = root.querySelector(".maps");
  if (!maps) return;
  const layers = [...maps.querySelectorAll("[data-layer]")];
  const wanted = layers.some((layer) => layer.dataset.layer === name) ? name : maps.dataset.first;
  layers.forEach((layer) => layer.classList.toggle("shown", layer.dataset.layer === wanted));
}
