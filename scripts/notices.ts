import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Writes the license of every package that has code in the bundles. */
export function writeNotices(file: string, bundledFiles: string[]): void {
  const directories = new Set(
    bundledFiles.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  const notices = [...directories].sort().map((directory) => {
    const readPackageFile = (name: string) => readFileSync(join(directory, name), 'utf8');
    const { name, version, license } = JSON.parse(readPackageFile('package.json'));
    const texts = readdirSync(directory)
      .filter((entry) => /^(licen[cs]e|notice)/i.test(entry))
      .map(readPackageFile);
    return [`${name} ${version} (${license})`, ...texts].join('\n\n');
  });
  writeFileSync(file, notices.join(`\n${'-'.repeat(80)}\n`));
}
