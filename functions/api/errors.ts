/** An error or a refusal as data. Control flow may read `code`; `message` and `remedy` are only displayed. */
export interface Problem {
  code: string;
  message: string;
  remedy: string;
}

const MAX_WORD_LENGTH = 320;
const MAX_MESSAGE_LENGTH = 900;

const elideMiddle = (text: string, keptLength: number) => `${text.slice(0, keptLength)}…${text.slice(-keptLength)}`;

/** A message may quote a value of any size, with the cause before or after it. */
export function shortenMessage(message: string): string {
  const text = message.replaceAll(/\S+/g, (word) => (word.length > MAX_WORD_LENGTH ? elideMiddle(word, 40) : word));
  return text.length > MAX_MESSAGE_LENGTH ? elideMiddle(text, MAX_MESSAGE_LENGTH / 3) : text;
}

export const formatProblem = ({ message, remedy }: Problem) => `${shortenMessage(message)}. Fix: ${remedy}`;

/** Builds a catalogue of problems in which each key is the problem's `code`. */
export function defineProblems<Formatters extends Record<string, (...values: never[]) => Omit<Problem, 'code'>>>(
  formatters: Formatters,
) {
  const entries = Object.entries(formatters).map(([code, format]) => [
    code,
    (...values: never[]) => ({ code, ...format(...values) }),
  ]);
  return Object.fromEntries(entries) as {
    [Code in keyof Formatters]: (...values: Parameters<Formatters[Code]>) => Problem;
  };
}

/** Step Functions matches errors on `name`, so each subclass sets a literal one. */
export abstract class SpillwayError extends Error {
  readonly problem: Problem;

  constructor(problem: Problem) {
    super(formatProblem(problem));
    this.problem = problem;
  }
}

/** The request is invalid. Nothing was changed, and a retry cannot succeed. */
export class InvalidInputError extends SpillwayError {
  override readonly name = 'InvalidInput';
}

/** The request is valid, but the state of the cluster or the account does not allow it. */
export class RefusedError extends SpillwayError {
  override readonly name = 'Refused';
}

/** EKS does not have the cluster. */
export class ClusterGoneError extends SpillwayError {
  override readonly name = 'ClusterGone';
}

/** The EKS cluster is still being created, so a retry can succeed. */
export class ClusterNotActiveError extends SpillwayError {
  override readonly name = 'ClusterNotActive';
}

/** An error of another process, of which only the name and the formatted message are known. */
export class RemoteError extends Error {
  constructor(name: string, message: string) {
    super(message);
    this.name = name;
  }
}

/** The names of the errors whose message includes a remedy. */
export const SPILLWAY_ERROR_NAMES = ['InvalidInput', 'Refused', 'ClusterError', 'ClusterGone', 'ClusterNotActive'];

export const getErrorMessage = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** The value that an ASL Catch writes to `$.error`. */
export interface CaughtError {
  Error: string;
  Cause?: string;
}
