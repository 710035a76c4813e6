import type { V1MutatingWebhook, V1MutatingWebhookConfiguration, V1Service } from '@kubernetes/client-node';
import { uniq } from 'es-toolkit';
import { createSelector } from '../model/selector.ts';
import type { WebhookService } from '../model/workload.ts';
import type { Client } from './client.ts';
import { MUTATING_WEBHOOKS, SERVICES } from './resources.ts';
import { createTolerantConverter } from './tolerant-converter.ts';

const includesAny = (values: string[] | undefined, ...expected: string[]) =>
  values?.some((value) => value === '*' || expected.includes(value));

const reviewsNewPods = ({ rules }: V1MutatingWebhook) =>
  rules?.some(
    ({ apiGroups, operations, resources }) =>
      includesAny(apiGroups, '') && includesAny(operations, 'CREATE') && includesAny(resources, 'pods', '*/*'),
  );

const convertConfiguration = createTolerantConverter(({ webhooks }: V1MutatingWebhookConfiguration) => ({
  references: (webhooks ?? [])
    .filter(reviewsNewPods)
    .flatMap(({ name: webhook, clientConfig: { service } }) =>
      service ? { webhook, namespace: service.namespace, name: service.name } : [],
    ),
}));

/** The Services in `namespaces` that back a mutating webhook for new pods. */
export async function readWebhookServices(client: Client, namespaces: string[]): Promise<WebhookService[]> {
  const configurations = await client.list(MUTATING_WEBHOOKS, convertConfiguration);
  const references = configurations
    .flatMap((configuration) => configuration.references)
    .filter(({ namespace }) => namespaces.includes(namespace));
  const serviceLists = uniq(references.map(({ namespace }) => namespace)).map((namespace) =>
    client.list({ ...SERVICES, namespace }, ({ metadata, spec }: V1Service) => {
      const reference = references.find((each) => each.namespace === namespace && each.name === metadata?.name);
      const selector = createSelector(spec?.selector ?? {});
      return reference && selector.length > 0 ? { webhook: reference.webhook, namespace, selector } : undefined;
    }),
  );
  return (await Promise.all(serviceLists)).flat();
}
