/** Functions that tests add to inject faults. The first fault that one returns is used. */
export function createInterceptors() {
  const interceptors = new Set();
  return {
    /** Returns a function that removes the interceptor again. */
    add(interceptor) {
      interceptors.add(interceptor);
      return () => interceptors.delete(interceptor);
    },
    async getFault(call) {
      for (const interceptor of interceptors) {
        const fault = await interceptor(call);
        if (fault) return fault;
      }
    },
    clear: () => interceptors.clear(),
  };
}
