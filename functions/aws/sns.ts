import { PublishCommand, SNSClient } from '@aws-sdk/client-sns';
import type { Notification } from '../messages/notifications.ts';
import { getClientConfig } from './sdk.ts';

export function createSnsApi() {
  const client = new SNSClient(getClientConfig());
  return {
    async publishNotification(TopicArn: string, { subject, lines }: Notification): Promise<void> {
      // SNS requires a subject of fewer than 100 characters, with no line break or control character.
      const Subject = subject.replaceAll(/[^ -~]/g, '?').slice(0, 99);
      await client.send(new PublishCommand({ TopicArn, Subject, Message: lines.join('\n') }));
    },
  };
}
