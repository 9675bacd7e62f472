// Bundles the page, and writes it into generated/bundle.cc for Bazel to link into the server.

import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, extname, join } from "node:path";
import { gzipSync } from "node:zlib";

import { build, type Metafile } from "esbuild";

const CONTENT_TYPES: Record<string, string> = {
  ".css": "text/css; charset=utf-8",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
  ".txt": "text/plain; charset=utf-8",
};

/** The licence of each package in the bundle: its licence file, or else the notices that head its sources. */
function licences(metafile: Metafile): string {
  const sources = Map.groupBy(
    Object.keys(metafile.inputs),
    (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0],
  );
  const sections = [...sources].flatMap(([folder, paths]) => {
    if (folder === undefined) return [];
    const manifest = readFileSync(join(folder, "package.json"), "utf8");
    const { name, version, license } = JSON.parse(manifest) as { name: string; version: string; license: string };
    const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
    const notices = file
      ? [readFileSync(join(folder, file), "utf8")]
      : paths.flatMap((path) => /^\/\/ Copyright.*\n(\/\/.*\n)*/.exec(readFileSync(path, "utf8"))?.[0] ?? []);
    if (notices.length === 0) throw new Error(`${name} is in the bundle, but no licence notice was found for it`);
    return `${name} ${version}: ${license}\n\n${[...new Set(notices)].join("\n")}`;
  });
  return `The Outfeed dashboard includes these libraries.\n\n${sections.sort().join("\n\n")}`;
}

function literal(bytes: Uint8Array): string {
  const escaped = Array.from(bytes, (byte) => `\\${byte.toString(8)}`);
  return `std::string_view("${escaped.join("")}", ${bytes.length})`;
}

function asset(name: string, body: Uint8Array): string {
  const path = name === "index.html" ? "/" : `/assets/${name}`;
  const etag = `"${createHash("sha256").update(body).digest("hex").slice(0, 20)}"`;
  const texts = [path, CONTENT_TYPES[extname(name)], etag].map((text) => JSON.stringify(text));
  return `    {${[...texts, literal(body), literal(gzipSync(body, { level: 9 }))].join(", ")}},\n`;
}

process.chdir(import.meta.dirname);
const { outputFiles, metafile } = await build({
  absWorkingDir: import.meta.dirname,
  entryPoints: { app: "src/main.tsx", index: "src/index.html", icon: "src/icon.svg" },
  loader: { ".html": "copy", ".svg": "copy" },
  banner: { js: "/* Outfeed. The licences of the libraries in this file are in licenses.txt, beside it. */" },
  target: ["chrome123", "firefox125", "safari17.5"],
  format: "esm",
  legalComments: "none",
  outdir: "generated",
  bundle: true,
  minify: true,
  metafile: true,
  write: false,
});
const assets = [
  ...outputFiles.map((file) => asset(basename(file.path), file.contents)),
  asset("licenses.txt", Buffer.from(licences(metafile))),
];
writeFileSync(
  "generated/bundle.cc",
  `#include "server/web/assets.h"

namespace outfeed {

constexpr WebAsset kAssets[] = {
${assets.join("")}};

std::span<const WebAsset> WebAssets() { return kAssets; }

}  // namespace outfeed
`,
);
