import { readFileSync } from 'node:fs';

/** Parses a JSON file that the release with format version 1 wrote. */
export const readFixture = (name) =>
  JSON.parse(readFileSync(new URL(`../fixtures/format-v1/${name}.json`, import.meta.url), 'utf8'));

/** Every key of `value`, at any depth. */
export const listKeys = (value) =>
  typeof value === 'object' && value !== null
    ? Object.entries(value).flatMap(([key, property]) => [key, ...listKeys(property)])
    : [];
