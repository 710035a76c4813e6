import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { generateFiles } from '../../scripts/docs/generate.ts';
import { repositoryRoot } from '../testenv/processes.ts';

const files = [...generateFiles()].map(([path, text]) => [relative(repositoryRoot, path), path, text]);

/** The anchors that GitHub derives from the headings of a Markdown file. */
const listAnchors = (path) =>
  [
    ...readFileSync(path, 'utf8')
      .replaceAll(/^```.*?^```$/gms, '')
      .matchAll(/^#+ (.+)$/gm),
  ].map(([, heading]) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each(files)('%s matches the output of `npm run docs`', (_, path, text) => {
  expect(readFileSync(path, 'utf8')).toBe(text);
});

test('every relative link names an existing file and heading', () => {
  const links = files.flatMap(([page, path, text]) =>
    [...text.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].map(([, target, anchor]) => ({
      page,
      target: target ? join(dirname(path), target) : path,
      anchor,
    })),
  );
  expect(links.filter(({ anchor }) => anchor).length).toBeGreaterThan(20);
  expect(
    links.filter(({ target, anchor }) => !existsSync(target) || (anchor && !listAnchors(target).includes(anchor))),
  ).toEqual([]);
});
