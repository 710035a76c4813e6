// Real admission webhook configurations, served by functions in this process.
import { randomUUID } from 'node:crypto';
import { waitUntil } from '../processes.ts';
import { ignoreStatus } from './api.ts';

export const buildWebhookRules = (resource, operation = 'CREATE') => [
  { apiGroups: [''], apiVersions: ['v1'], operations: [operation], resources: [resource] },
];

export function createAdmission({ api, webhookServer, caData }) {
  const unregisterFunctions = new Set();

  function buildWebhook(name, respond, match) {
    const url = webhookServer.serve(async ({ apiVersion, kind, request }) => ({
      apiVersion,
      kind,
      response: { uid: request.uid, ...(await respond(request)) },
    }));
    const clientConfig = { url, caBundle: caData };
    return { name, clientConfig, admissionReviewVersions: ['v1'], sideEffects: 'None', timeoutSeconds: 30, ...match };
  }

  // The API server loads configurations asynchronously. A probe webhook in the same configuration shows when it has.
  async function registerWebhook(kind, name, respond, match) {
    const labels = { probe: randomUUID() };
    const probe = buildWebhook('probe.testenv.example', () => ({ allowed: false, status: { code: 418 } }), {
      rules: buildWebhookRules('configmaps'),
      objectSelector: { matchLabels: labels },
    });
    const isLoaded = () =>
      api.post('/api/v1/namespaces/default/configmaps?dryRun=All', { metadata: { name: 'probe', labels } }).then(
        () => false,
        (error) => error.status === 418,
      );
    const [configuration] = await api.apply({
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind,
      metadata: { name },
      webhooks: [buildWebhook(name, respond, match), probe],
    });
    await waitUntil(`the webhook ${name} to load`, isLoaded);
    const unregister = async () => {
      unregisterFunctions.delete(unregister);
      await api.delete(await api.getPath(configuration)).catch(ignoreStatus(404));
      await waitUntil(`the webhook ${name} to unload`, async () => !(await isLoaded()));
    };
    unregisterFunctions.add(unregister);
    return unregister;
  }

  let webhookCount = 0;
  return {
    /** Waits for the API server to unload each webhook, which could otherwise deny a request of the next test. */
    removeAll: () => Promise.all([...unregisterFunctions].map((unregister) => unregister())),

    /** `review` gets the AdmissionRequest, and returns nothing to allow it or `{ code, message }` to deny it. */
    async validate({
      rules = buildWebhookRules('pods/eviction'),
      review,
      name = `webhook-${++webhookCount}.testenv.example`,
    }) {
      const respond = async (request) => {
        const result = await review(request);
        if (!result || result === true || result.allowed) return { allowed: true };
        return { allowed: false, status: { code: result.code, message: result.message } };
      };
      return { name, remove: await registerWebhook('ValidatingWebhookConfiguration', name, respond, { rules }) };
    },

    /** `buildPatch` gets each pod of an `operation`, and returns a JSON Patch. */
    mutatePods(name, buildPatch, operation = 'CREATE') {
      const respond = ({ object }) => ({
        allowed: true,
        patchType: 'JSONPatch',
        patch: Buffer.from(JSON.stringify(buildPatch(object))).toString('base64'),
      });
      return registerWebhook('MutatingWebhookConfiguration', name, respond, {
        rules: buildWebhookRules('pods', operation),
      });
    },
  };
}
