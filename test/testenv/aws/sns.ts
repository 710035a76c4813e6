// Records published messages. Nothing is delivered to subscribers, whose addresses may be real.
import { randomUUID } from 'node:crypto';
import { AwsError } from './protocols.ts';

export const createSnsApi = (cloud) => ({
  Publish: {
    targets: ({ TopicArn }) => [{ arn: TopicArn }],
    run({ TopicArn, Subject, Message }) {
      if (!Message) throw new AwsError('InvalidParameter', 'Invalid parameter: Empty message');
      if (Subject && !/^\P{Cc}{1,99}$/u.test(Subject))
        throw new AwsError('InvalidParameter', 'Invalid parameter: Subject');
      cloud.notifications.push({ topic: TopicArn, subject: Subject, message: Message });
      return { MessageId: randomUUID() };
    },
  },
});
