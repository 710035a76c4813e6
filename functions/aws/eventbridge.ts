import {
  DescribeRuleCommand,
  DisableRuleCommand,
  EventBridgeClient,
  PutEventsCommand,
} from '@aws-sdk/client-eventbridge';
import { EVENT_SOURCE } from '../api/settings.ts';
import { getClientConfig } from './sdk.ts';

export function createEventBridgeApi() {
  const client = new EventBridgeClient(getClientConfig());
  return {
    isRuleEnabled: async (Name: string) => (await client.send(new DescribeRuleCommand({ Name }))).State !== 'DISABLED',
    async disableRule(Name: string): Promise<void> {
      await client.send(new DisableRuleCommand({ Name }));
    },
    async putEvent(DetailType: string, detail: object): Promise<void> {
      const entry = { Source: EVENT_SOURCE, DetailType, Detail: JSON.stringify(detail) };
      const { FailedEntryCount, Entries } = await client.send(new PutEventsCommand({ Entries: [entry] }));
      if (FailedEntryCount) throw new Error(Entries?.[0]?.ErrorMessage);
    },
  };
}
