// Plain JavaScript, so that an unsupported Node.js version prints this error instead of a syntax error.
const MINIMUM_MAJOR_VERSION = 26;

if (Number.parseInt(process.versions.node, 10) < MINIMUM_MAJOR_VERSION) {
  console.error(
    `spillway: needs Node.js ${MINIMUM_MAJOR_VERSION} or later, and this is ${process.version}. Fix: upgrade Node.js`,
  );
  process.exit(1);
}
