import { closest, distance } from 'fastest-levenshtein';
import * as z from 'zod';
import { InvalidInputError, type Problem } from './errors.ts';

/** The candidate of which `word` is probably a misspelling. */
export function findSuggestion(word: string, candidates: string[]): string | undefined {
  if (candidates.length === 0) return undefined;
  const normalizeWord = (text: string) => text.toLowerCase().replaceAll(/[-_ ]/g, '');
  const spellings = candidates.map(normalizeWord);
  const best = closest(normalizeWord(word), spellings);
  const isClose = distance(normalizeWord(word), best) <= Math.max(2, best.length / 4);
  return isClose ? candidates[spellings.indexOf(best)] : undefined;
}

function listKeysAt(schema: z.core.$ZodType, path: PropertyKey[]): string[] {
  const [key, ...rest] = path;
  if (schema instanceof z.ZodOptional) return listKeysAt(schema.unwrap(), path);
  if (schema instanceof z.ZodArray) return listKeysAt(schema.element, rest);
  if (schema instanceof z.ZodRecord) return listKeysAt(schema.valueType, rest);
  if (!(schema instanceof z.ZodObject)) return [];
  return key === undefined ? Object.keys(schema.shape) : listKeysAt(schema.shape[String(key)], rest);
}

/** Selects the issue to report. An unknown key comes first, because a misspelled key also causes a missing one. */
export function getFirstProblem(schema: z.ZodType, { issues }: z.ZodError): Problem & { path: PropertyKey[] } {
  const unknownKeyIssue = issues.find((issue) => issue.code === 'unrecognized_keys');
  if (unknownKeyIssue) {
    const [key = ''] = unknownKeyIssue.keys;
    const knownKeys = listKeysAt(schema, unknownKeyIssue.path);
    const suggestion = findSuggestion(key, knownKeys);
    return {
      code: 'UnknownOption',
      path: [...unknownKeyIssue.path, key],
      message: 'unknown option',
      remedy: suggestion ? `did you mean ${suggestion}?` : `use one of ${knownKeys.join(', ')}`,
    };
  }
  const message = (issues[0]?.message ?? 'invalid').replace(/^Invalid (input|option): /, '');
  return { code: 'InvalidOption', path: issues[0]?.path ?? [], message, remedy: 'correct that value' };
}

/** Parses `input`, or throws a one-line InvalidInputError that names the option with `formatPath`. */
export function parseOptions<Schema extends z.ZodType>(
  schema: Schema,
  input: unknown,
  formatPath = (path: PropertyKey[]) => z.core.toDotPath(path) || 'the input',
): z.output<Schema> {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const { path, message, ...problem } = getFirstProblem(schema, result.error);
  throw new InvalidInputError({ ...problem, message: `${formatPath(path)}: ${message}` });
}
