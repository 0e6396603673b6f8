// What must happen in the browser: holding a button or a key, and dragging a crop.
{
  const on = (name, handler) => addEventListener(name, handler, true);

  let held = null; // the button, and the pointer or key that holds it
  const press = (button, by) => {
    if (held || !button || !window.socket?.connected) return;
    held = { button, by };
    button.setAttribute("aria-pressed", "true");
    emitEvent("press", Number(button.closest("[data-row]").dataset.row), button.dataset.hold === "teach");
  };
  const release = () => {
    if (!held) return;
    held.button.removeAttribute("aria-pressed");
    held = null;
    emitEvent("release");
  };

  on("pointerdown", (event) => event.button === 0 && press(event.target.closest("[data-hold]"), event.pointerId));
  on("keydown", (event) => {
    if (event.repeat || event.target.closest("input, [role=dialog], [role=menu]")) return;
    // Some systems report no release for a key that goes up while Command is down.
    if (event.metaKey || event.ctrlKey || event.altKey) return release();
    const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
    const job = event.shiftKey ? "test" : "teach";
    if (digit) press(document.querySelector(`[data-key="${digit}"] [data-hold=${job}]`), event.code);
    else if (event.key === " " || event.key === "Enter") press(event.target.closest("[data-hold]"), event.code);
  });
  for (const name of ["pointerup", "pointercancel", "keyup"]) {
    on(name, (event) => held?.by === (event.pointerId ?? event.code) && release());
  }
  // A long touch must not open a menu. Any other menu would swallow the release.
  on("contextmenu", (event) => (event.target.closest("[data-hold]") ? event.preventDefault() : release()));
  for (const name of ["blur", "pagehide", "visibilitychange"]) addEventListener(name, release);

  let corner = null; // where the drag began, in shares of the picture
  const root = document.documentElement;
  const place = (event) => {
    const { left, top, width, height } = document.querySelector(".picture").getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map((x) => Math.min(1, Math.max(0, x)));
  };
  const drag = (event) => {
    const [x, y] = place(event);
    const edges = [Math.min, Math.max].flatMap((end) => [end(corner[0], x), end(corner[1], y)]);
    const inset = [edges[1], 1 - edges[2], 1 - edges[3], edges[0]];
    root.style.setProperty("--drawn", inset.map((share) => `${100 * share}%`).join(" "));
    return edges;
  };
  const setCropping = (wanted) => {
    corner = null;
    root.style.removeProperty("--drawn");
    root.classList.toggle("cropping", wanted);
  };
  on("click", (event) => event.target.closest("[data-crop]") && setCropping(!root.classList.contains("cropping")));
  on("keydown", (event) => event.key === "Escape" && setCropping(false));
  on("pointerdown", (event) => event.target.closest(".cropping .screen") && (corner = place(event)));
  on("pointercancel", () => corner && setCropping(true));
  on("pointermove", (event) => corner && drag(event));
  on("pointerup", (event) => {
    if (!corner) return;
    const [left, top, right, bottom] = drag(event);
    const large = Math.min(right - left, bottom - top) > 0.03; // a click is no crop
    setCropping(!large);
    if (large) emitEvent("crop", left, top, right, bottom);
  });
}
