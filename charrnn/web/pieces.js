// A page has its weights in pieces, which stand before this script.

function packed() {
  return Array.from(document.querySelectorAll(".weights"), piece => piece.textContent).join("");
}
