// What every page has. Every figure is already in the page: none is computed here.
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// navigator.clipboard is missing where a CI server shows the page over plain HTTP, so this copies a selection.
for (const button of all(".copy")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
}
