import { GetAccountSettingsCommand, InvokeCommand, LambdaClient } from '@aws-sdk/client-lambda';
import { MINUTE_MS } from '../api/duration.ts';
import { RemoteError } from '../api/errors.ts';
import { getClientConfig } from './sdk.ts';

export function createLambdaApi(region?: string) {
  const config = getClientConfig(region);
  const client = new LambdaClient({
    ...config,
    requestHandler: { ...config.requestHandler, requestTimeout: 2 * MINUTE_MS },
  });
  return {
    /** Rejects with a RemoteError if the function throws. */
    async invokeFunction<Result>(FunctionName: string, event: object): Promise<Result> {
      const { Payload, FunctionError } = await client.send(
        new InvokeCommand({ FunctionName, Payload: JSON.stringify(event) }),
      );
      const result = JSON.parse(Payload?.transformToString() || 'null');
      if (FunctionError) throw new RemoteError(result?.errorType, result?.errorMessage);
      return result;
    },
    async invokeFunctionAsync(FunctionName: string, event: object): Promise<void> {
      await client.send(new InvokeCommand({ FunctionName, InvocationType: 'Event', Payload: JSON.stringify(event) }));
    },
    getConcurrencyLimit: async () =>
      (await client.send(new GetAccountSettingsCommand())).AccountLimit?.ConcurrentExecutions ?? 0,
  };
}
