export const one = id => document.getElementById(id);

// Text that is the same is left alone, so that a screen reader does not say it again.
export function write(element, words) {
  if (element.textContent !== words) element.textContent = words;
}
export const show = (id, words) => write(one(id), words);

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Buttons are never `disabled`, since that would take the keyboard's focus away from them.
export const allow = (button, isOn) => button.setAttribute("aria-disabled", !isOn);
export function onPress(button, action) {
  button.onclick = () => {
    if (button.getAttribute("aria-disabled") !== "true") action();
  };
}

// `choices` are pairs of a value and its words. They change in place, since the list may be open.
export function fillSelect(select, choices, value) {
  select.length = choices.length;
  choices.forEach(([value, words], place) => {
    select.options[place].value = value;
    write(select.options[place], words);
  });
  if (select.value !== value) select.value = value;
}

// Gives `parent` one copy of a template for each item. Copies are reused, and so keep the focus.
export function fillList(parent, template, items, fill) {
  const old = new Map([...parent.children].map(child => [child.dataset.id, child]));
  for (const [id, child] of old) if (!items.some(item => item.id === id)) child.remove();
  items.forEach((item, place) => {
    const child = old.get(item.id) ?? one(template).content.firstElementChild.cloneNode(true);
    child.dataset.id = item.id;
    if (parent.children[place] !== child) parent.insertBefore(child, parent.children[place] ?? null);
    fill(item, name => child.querySelector(`.${name}`), child);
  });
}
