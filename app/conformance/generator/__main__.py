from webnn_server.app.conformance.formats import BUILT_IN
from webnn_server.app.conformance.generator.suites import suite_names, suite_text

for name in suite_names():
    (BUILT_IN / f"{name}.json").write_text(suite_text(name), newline="\n")
print(f"Wrote {len(suite_names())} suites to {BUILT_IN}")
