import { SECOND_MS } from '../api/duration.ts';
import type { Tags } from '../api/tags.ts';

/** The SDK has no default timeouts. Auto Scaling throttles a whole account at once, so it gets more attempts. */
export const getClientConfig = (region?: string) => ({
  region,
  maxAttempts: 5,
  requestHandler: { connectionTimeout: 3 * SECOND_MS, requestTimeout: 10 * SECOND_MS, throwOnRequestTimeout: true },
});

export const convertTags = (tags: { Key?: string; Value?: string }[] = []): Tags =>
  Object.fromEntries(tags.map(({ Key, Value }) => [Key, Value ?? '']));

export const collectItems = async <Page, Item>(
  pages: AsyncIterable<Page>,
  getItems: (page: Page) => Item[] | undefined,
): Promise<Item[]> => (await Array.fromAsync(pages, (page) => getItems(page) ?? [])).flat();

/** For `catch`: converts the AWS error with this name to undefined. */
export const ignoreAwsError =
  (name: string) =>
  (error: unknown): undefined => {
    if (!(error instanceof Error) || error.name !== name) throw error;
  };

/** Whether AWS refused the call for its credentials or permissions, so that it had no effect. */
export const isAccessDenied = (error: unknown) =>
  [401, 403].includes((error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode ?? 0);
