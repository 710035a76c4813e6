# What the tests, the demo and the benchmark need beside npm's packages. scripts/setup installs it into .tools/.
channels:
  - conda-forge
dependencies:
  - nodejs=26
  - kubernetes-server=1.34
  - kubernetes-client=1.34
  - etcd
  - moto
  - flask
  - flask-cors
  - antlr4-python3-runtime
  - jsonpath-ng
  - cfn-lint
  - openssl
