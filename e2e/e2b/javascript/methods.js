// Notes which of the clients' public methods the tests use, for ../run.py to compare with all that there are.
import { readFileSync, writeFileSync } from "node:fs";

const surface = /^(Sandbox|SandboxApi|Commands|Pty|Filesystem|Git|Volume|Secret|TemplateBase|\w+Handle|\w+Paginator)$/;
const lines = new Set();

/** Reads the public methods from a package's declarations, and watches those of its classes that the program can name. */
export function watch(load, name) {
  const declared = readFileSync(load.resolve(name).replace(/\.c?js$/, ".d.ts"), "utf8").replace(/\/\*\*.*?\*\//gs, "");
  const exported = load(name);
  for (const [, className, body] of declared.matchAll(/^declare (?:abstract )?class (\w+)(.*?)^}/gms)) {
    const owner = className === "SandboxApi" ? Object.getPrototypeOf(exported.Sandbox) : exported[className];
    if (!owner || !surface.test(className)) continue;
    for (const [, isStatic, method] of body.matchAll(/^ {2,4}(static )?(?!constructor)(\w+)(?:<.*?>)?\(/gm)) {
      const target = isStatic ? owner : owner.prototype;
      const { value } = Object.getOwnPropertyDescriptor(target, method) ?? {};
      if (!value) continue; // An overload's.
      const label = `${name} ${className}${isStatic ? "." : "#"}${method}`;
      lines.add(`has ${label}\n`);
      // A getter adds no frame, as the Template class finds its files by its caller's.
      Object.defineProperty(target, method, { get: () => (lines.add(`used ${label}\n`), value) });
    }
  }
}

process.on("exit", () => writeFileSync(`${process.env.HUTCH_TEST_METHODS}/${process.pid}`, [...lines].join("")));
