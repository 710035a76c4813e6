export interface ObjectIdentity {
  name: string;
  uid: string;
}

export interface NamespacedIdentity extends ObjectIdentity {
  namespace: string;
}

export interface OwnerReference extends ObjectIdentity {
  apiVersion: string;
  kind: string;
  controller?: boolean;
}

/** Quantities by resource name, in base units: cores, bytes or items. */
export type ResourceList = Record<string, number>;

export const formatKey = (namespace: string, name: string) => `${namespace}/${name}`;
export const getObjectKey = (object: NamespacedIdentity) => formatKey(object.namespace, object.name);

/** A prefix that is long enough to distinguish the pods of one node or Deployment in an annotation. */
export const getShortUid = (object: ObjectIdentity) => object.uid.slice(0, 8);
