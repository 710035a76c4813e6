import { readFileSync, statSync } from 'node:fs';
import { attempt, isPlainObject, mapValues, omitBy } from 'es-toolkit';
import { type Document, isAlias, isMap, isScalar, isSeq, LineCounter, type Node, parseDocument, visit } from 'yaml';
import * as z from 'zod';
import { getErrorMessage, InvalidInputError } from '../functions/api/errors.ts';
import { getFirstProblem } from '../functions/api/validation.ts';
import { configProblems } from '../functions/messages/problems/config.ts';
import { type Config, configSchema } from './config-schema.ts';

export const MAX_BYTES = 1024 * 1024;
export const MAX_DEPTH = 32;
export const MAX_ALIASES = 5000;

const BOOLEANS: Record<string, boolean> = { true: true, yes: true, on: true, false: false, no: false, off: false };

const SYNTAX_REMEDIES: Record<string, string> = {
  DUPLICATE_KEY: 'keep one of the two',
  TAB_AS_INDENT: 'indent with spaces',
  MULTILINE_IMPLICIT_KEY: 'write that line as `key: value`, or remove it if it is a Markdown fence',
  MULTIPLE_DOCS: 'list all clusters in one document',
  BAD_ALIAS: 'put a glob that starts with * in quotes',
  RESOURCE_EXHAUSTION: `nest at most ${MAX_DEPTH} deep`,
};

function readText(file: string): string {
  const stats = attempt(() => statSync(file))[1];
  if (!stats?.isFile()) throw new InvalidInputError(configProblems.FileNotFound(file));
  if (stats.size > MAX_BYTES) throw new InvalidInputError(configProblems.FileTooLarge(file, stats.size, MAX_BYTES));
  const [error, text] = attempt(() => new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file)));
  if (text === null) throw new InvalidInputError(configProblems.InvalidEncoding(file, getErrorMessage(error)));
  // The parser does not accept a lone CR as a line break, and text pasted from a web page has no-break spaces.
  return text.replaceAll(/\r\n?/g, '\n').replaceAll('\u00a0', ' ');
}

/** The source offset of the value at `path`, or of its nearest ancestor. */
function findOffset(document: Document, path: PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    const child = (isSeq(node) ? node.items[Number(step)] : pair?.key) as Node | undefined;
    if (!child) break;
    offset = child.range?.[0] ?? offset;
    node = pair ? pair.value : child;
  }
  return offset;
}

/**
 * Scalars are parsed as strings, so that an account ID keeps its leading zero. This converts those that `schema`
 * declares as numbers or booleans.
 */
function coerceScalars(value: unknown, schema: z.core.$ZodType | undefined): unknown {
  if (schema instanceof z.ZodOptional) {
    // A mapping whose entries are all commented out. An empty list is rejected, because an omitted list means "all".
    const isMapping = schema.unwrap() instanceof z.ZodObject || schema.unwrap() instanceof z.ZodRecord;
    return value === null && isMapping ? undefined : coerceScalars(value, schema.unwrap());
  }
  if (schema instanceof z.ZodArray && Array.isArray(value))
    return value.map((item) => coerceScalars(item, schema.element));
  if (schema instanceof z.ZodRecord && isPlainObject(value))
    return mapValues(value, (item) => coerceScalars(item, schema.valueType));
  if (schema instanceof z.ZodObject && isPlainObject(value))
    return mapValues(value, (item, key) => coerceScalars(item, schema.shape[String(key)]));
  if (typeof value !== 'string') return value;
  if (schema instanceof z.ZodBoolean) return BOOLEANS[value.trim().toLowerCase()] ?? value;
  const isNumeric = schema instanceof z.ZodNumber || schema instanceof z.ZodLiteral;
  return isNumeric && /^-?\d+(\.\d+)?$/.test(value.trim()) ? Number(value) : value;
}

/** Reads `spillway.yaml`, or throws an InvalidInputError with the line number and a remedy. */
export function readConfig(file: string): Config {
  const lineCounter = new LineCounter();
  const text = readText(file);
  const document = parseDocument(text, { merge: true, lineCounter, prettyErrors: false });
  const createError = (offset: number, cause: string, remedy: string) =>
    new InvalidInputError(configProblems.InvalidContent(file, lineCounter.linePos(offset).line, cause, remedy));

  const [syntaxError] = [...document.errors, ...document.warnings];
  if (syntaxError) {
    const cause =
      syntaxError.code === 'DUPLICATE_KEY'
        ? `${/^[^:\n]*/.exec(text.slice(syntaxError.pos[0]))?.[0]} is given twice`
        : syntaxError.message;
    throw createError(syntaxError.pos[0], cause, SYNTAX_REMEDIES[syntaxError.code] ?? 'correct the YAML there');
  }
  // `Alias.resolve` searches the whole document on each call.
  const anchors = new Map<string, Node>();
  let aliasCount = 0;
  visit(document, {
    Node(_, node, ancestors) {
      const offset = node.range?.[0] ?? 0;
      if (ancestors.filter((ancestor) => isMap(ancestor) || isSeq(ancestor)).length > MAX_DEPTH)
        throw createError(offset, `it is nested more than ${MAX_DEPTH} deep`, 'flatten it');
      if (node.anchor) anchors.set(node.anchor, node);
      if (isAlias(node)) aliasCount += 1;
      if (aliasCount > MAX_ALIASES)
        throw createError(
          offset,
          `it has more than ${MAX_ALIASES} aliases`,
          'use the top-level policy, or split the file',
        );
      if (isAlias(node) && !anchors.has(node.source))
        throw createError(offset, `*${node.source} names no anchor`, SYNTAX_REMEDIES.BAD_ALIAS ?? '');
      if (isAlias(node) && ancestors.includes(anchors.get(node.source) as Node))
        throw createError(offset, `*${node.source} is inside its own anchor`, 'remove that alias');
      if (isScalar(node) && ['number', 'boolean'].includes(typeof node.value)) node.value = node.source;
    },
  });
  const [aliasError, value] = attempt(() => document.toJS({ maxAliasCount: MAX_ALIASES }));
  if (aliasError)
    throw createError(
      0,
      getErrorMessage(aliasError),
      `use fewer than ${MAX_ALIASES} aliases, each to a mapping where it is merged`,
    );

  const withoutExtensions = isPlainObject(value)
    ? omitBy(value, (_, key) => String(key).startsWith('x-'))
    : (value ?? {});
  const result = configSchema.safeParse(coerceScalars(withoutExtensions, configSchema));
  if (result.success) return result.data;
  const { path, message, remedy } = getFirstProblem(configSchema, result.error);
  throw createError(findOffset(document, path), `${z.core.toDotPath(path) || 'the file'}: ${message}`, remedy);
}
