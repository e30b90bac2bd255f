// xterm.js makes <style> elements and sets style attributes, which the content security policy refuses.
// The CSS object model does the same and is allowed, so the elements that it makes on this page are turned to that.

const create = document.createElement.bind(document);

function styleElement() {
  const sheet = new CSSStyleSheet();
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  return Object.defineProperty(create("template"), "textContent", {
    set(css) {
      sheet.replaceSync(css);
    },
  });
}

function setAttribute(name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

document.createElement = (tag, options) => {
  if (tag === "style") return styleElement();
  const made = create(tag, options);
  if (tag === "span") made.setAttribute = setAttribute;
  return made;
};
