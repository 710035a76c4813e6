import { isPlainObject } from 'es-toolkit';

type ElementType<Value> = Value extends readonly (infer Element)[] ? Element : Value;

/** Maps property names in the code to those of a stored format. A tuple also maps the properties of the value. */
export type KeyMap<Type> = {
  [Key in keyof Type]?: string | [storedKey: string, nested: KeyMap<ElementType<NonNullable<Type[Key]>>>];
};

interface UntypedKeyMap {
  [key: string]: string | [string, UntypedKeyMap];
}

function renameKeys(value: unknown, keyMap: UntypedKeyMap): unknown {
  if (Array.isArray(value)) return value.map((element) => renameKeys(element, keyMap));
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, property]) => {
      const target = (Object.hasOwn(keyMap, key) && keyMap[key]) || key;
      return typeof target === 'string' ? [target, property] : [target[0], renameKeys(property, target[1])];
    }),
  );
}

const invertKeyMap = (keyMap: UntypedKeyMap): UntypedKeyMap =>
  Object.fromEntries(
    Object.entries(keyMap).map(([key, target]) =>
      typeof target === 'string' ? [target, key] : [target[0], [key, invertKeyMap(target[1])]],
    ),
  );

/** Converts between `Type` and its stored format. Properties that `keyMap` omits keep their names. */
export function createCodec<Type>(keyMap: KeyMap<Type>) {
  const inverse = invertKeyMap(keyMap as UntypedKeyMap);
  return {
    encode: (value: Type) => renameKeys(value, keyMap as UntypedKeyMap) as Record<string, unknown>,
    decode: (stored: unknown) => renameKeys(stored, inverse) as Type,
  };
}
