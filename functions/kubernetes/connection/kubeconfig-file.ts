import { readFileSync } from 'node:fs';
import { type Document, parseAllDocuments, parseDocument, type Tags } from 'yaml';
import * as z from 'zod';
import { getErrorMessage, InvalidInputError } from '../../api/errors.ts';
import { getFirstProblem } from '../../api/validation.ts';
import { clusterProblems } from '../../messages/problems/cluster.ts';
import { fileSchema, type KubeconfigContent } from './kubeconfig-schema.ts';

export type EntryKind = 'context' | 'cluster' | 'user';

export interface KubeconfigFile {
  /** Its path, or a description for messages. */
  source: string;
  content: KubeconfigContent;
}

const isTimeTag = (tag: Tags[number]) =>
  typeof tag === 'object' && (tag.format === 'TIME' || tag.tag.endsWith(':timestamp'));

/** kubectl reads YAML 1.1, where `yes` is a boolean, but keeps dates and times as text. */
const YAML_OPTIONS = {
  version: '1.1',
  customTags: (tags: Tags) => tags.filter((tag) => !isTimeTag(tag)),
  uniqueKeys: false,
  logLevel: 'error',
} as const;

/** The file may be UTF-16 with a BOM, as PowerShell's `>` writes it. `setting` names the field that has its path. */
export function readTextFile(path: string, setting: string): string {
  try {
    const bytes = readFileSync(path);
    const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
    return new TextDecoder(encoding).decode(bytes);
  } catch (error) {
    throw new InvalidInputError(clusterProblems.UnreadableFile(setting, path, (error as NodeJS.ErrnoException).code));
  }
}

/** Parses the first YAML document, as kubectl does. */
export function parseYamlDocument(text: string, source: string): Document {
  const [document = parseDocument('')] = parseAllDocuments(text, YAML_OPTIONS);
  const [error] = document.errors;
  // The error's message quotes the file, which contains credentials.
  if (error) throw new InvalidInputError(clusterProblems.KubeconfigSyntax(source, error.code, error.linePos?.[0].line));
  return document;
}

function parseContent<Schema extends z.ZodType>(schema: Schema, value: unknown, source: string, path: PropertyKey[]) {
  const result = schema.safeParse(value ?? {});
  if (result.success) return result.data;
  const problem = getFirstProblem(schema, result.error);
  const cause = `${z.core.toDotPath([...path, ...problem.path]) || 'the document'}: ${problem.message}`;
  throw new InvalidInputError(clusterProblems.InvalidKubeconfig(source, cause));
}

export function parseKubeconfigFile(text: string, source: string): KubeconfigFile {
  const document = parseYamlDocument(text, source);
  let value: unknown;
  try {
    value = document.toJS();
  } catch (error) {
    throw new InvalidInputError(clusterProblems.InvalidKubeconfig(source, getErrorMessage(error)));
  }
  return { source, content: parseContent(fileSchema, value, source, []) };
}

export const readKubeconfigFile = (path: string) => parseKubeconfigFile(readTextFile(path, 'the kubeconfig'), path);

const listNames = ({ content }: KubeconfigFile, kind: EntryKind) =>
  (content[`${kind}s`] ?? []).map((entry) => entry?.name ?? '');

export function createEntryNotFoundError(files: KubeconfigFile[], kind: EntryKind, name = ''): InvalidInputError {
  const knownNames = new Set(files.flatMap((file) => listNames(file, kind)).filter(Boolean));
  return new InvalidInputError(clusterProblems.KubeconfigEntryNotFound(kind, name, [...knownNames]));
}

/** Finds and validates an entry. As in kubectl, the first file that has the name defines the whole entry. */
export function findEntry<Schema extends z.ZodType>(
  files: KubeconfigFile[],
  kind: EntryKind,
  schema: Schema,
  name = '',
) {
  const file = files.find((candidate) => name && listNames(candidate, kind).includes(name));
  if (!file) return undefined;
  const { source, content } = file;
  const names = listNames(file, kind);
  const index = names.indexOf(name);
  if (index !== names.lastIndexOf(name))
    throw new InvalidInputError(clusterProblems.DuplicateKubeconfigEntry(source, kind, name));
  const path = [`${kind}s`, index, kind];
  return { source, path, value: parseContent(schema, content[`${kind}s`]?.[index]?.[kind], source, path) };
}
