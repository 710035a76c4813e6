import type { V1SelfSubjectAccessReview, V1SelfSubjectReview } from '@kubernetes/client-node';
import type { Client } from './client.ts';
import { type ApiRequest, getApiGroup } from './resources.ts';

/** A SelfSubjectAccessReview also covers what EKS access policies grant. */
export async function isRequestAllowed(client: Client, request: ApiRequest): Promise<boolean> {
  const { verb, resource, subresource, namespace } = request;
  const review = await client.create<V1SelfSubjectAccessReview>(
    { groupVersion: 'authorization.k8s.io/v1', resource: 'selfsubjectaccessreviews' },
    { spec: { resourceAttributes: { verb, group: getApiGroup(request), resource, subresource, namespace } } },
  );
  return review.status?.allowed === true;
}

export async function getUserInfo(client: Client): Promise<{ username?: string; groups?: string[] }> {
  const review = await client.create<V1SelfSubjectReview>(
    { groupVersion: 'authentication.k8s.io/v1', resource: 'selfsubjectreviews' },
    {},
  );
  return review.status?.userInfo ?? {};
}
