// The files chosen for an upload: which is the model, what is wrong with them, and their request.

// In order of preference, since a model's folder also holds PyTorch's weights and JSON files.
const [ONNX, BUNDLE, JSON_FILE] = [/\.onnx$/i, /\.safetensors$/i, /\.json$/i];
const KINDS = [ONNX, BUNDLE, JSON_FILE];
// A flag as the importer's messages spell it, for a shell.
const FLAG = /--(dim|set|result)[= ]\s*((?:'[^']*'|"[^"]*"|[^\s'"])+)/g;
const LONGEST_STEM = 56;
const HEADER_START = 8; // of a safetensors file
const MOST_SEARCHED_BYTES = 16 << 20;

/** @param {File[]} files */
function namesOf(files) {
  return files.map(({ name }) => name).join(", ");
}

/** @param {File[]} files */
function candidates(files) {
  const groups = KINDS.map((kind) => files.filter(({ name }) => kind.test(name)));
  return groups.find((group) => group.length) ?? [];
}

/**
 * Picks the model among the chosen files; the others are its external data.
 * @param {File[]} files
 */
export function modelFile(files) {
  return candidates(files)[0] ?? files[0];
}

/** @param {File[]} files */
export function isOnnx(files) {
  return files.some(({ name }) => ONNX.test(name));
}

/** @param {File} file */
export function stemOf({ name }) {
  const spelled = name.replace(/\.(onnx|safetensors|json)$/i, "").replace(/[^\w.-]+/g, "-");
  return spelled.replace(/^[_.-]+|-+$/g, "").slice(0, LONGEST_STEM) || "model";
}

/**
 * Adds files to those chosen. A model takes the place of the one before, and data files add up.
 * @param {File[]} chosen
 * @param {File[]} added
 * @returns {{files: File[], note: string}} The note names the files that were left out.
 */
export function combined(chosen, added) {
  const isReplaced = candidates(added).length > 0 && candidates(chosen).length > 0;
  const kept = chosen.filter((file) => !isReplaced && !added.some((a) => a.name === file.name));
  const all = [...kept, ...added];
  const models = candidates(all);
  const unused = all.filter((file) => !models.includes(file) && JSON_FILE.test(file.name));
  const reason = "The server runs only the model’s graph, and needs no configuration or tokenizer.";
  return {
    files: all.filter((file) => !unused.includes(file)),
    note: unused.length ? `Left out: ${namesOf(unused)}. ${reason}` : "",
  };
}

/**
 * Whether a file is surely bare weights, or other JSON than a graph. In doubt, the server judges.
 * @param {File} file
 */
async function lacksGraph(file) {
  if (ONNX.test(file.name) || file.size < HEADER_START) return false;
  const isJson = JSON_FILE.test(file.name);
  const [headerBytes] = new Uint32Array(await file.slice(0, HEADER_START).arrayBuffer());
  const text = isJson ? file : file.slice(HEADER_START, HEADER_START + headerBytes);
  if (text.size > MOST_SEARCHED_BYTES) return false;
  return !(isJson ? /"(inputs|operators)"\s*:\s*[{[]/ : /"graph"/).test(await text.text());
}

/**
 * Throws the reason why these files cannot be a model, if that shows without uploading them.
 * @param {File[]} files
 */
export async function checkFiles(files) {
  // A file that has changed since it was chosen would otherwise look like a lost connection.
  const starts = files.map((file) =>
    file
      .slice(0, HEADER_START + 1)
      .arrayBuffer()
      .catch(() => Promise.reject(new Error(`${file.name} cannot be read. Choose it again.`))),
  );
  const [start] = await Promise.all(starts);
  const isBundle = files.length === 1 && new Uint8Array(start)[HEADER_START] === "{".charCodeAt(0);
  const models = candidates(files);
  if (!models.length && !isBundle) {
    throw new Error(
      `There is no model in ${namesOf(files)}. External data needs its .onnx file, so add that ` +
        "too. A model in another format must first be exported to ONNX.",
    );
  }
  if (models.length && (await Promise.all(models.map(lacksGraph))).every(Boolean)) {
    throw new Error(
      `There is no graph in ${namesOf(models)}, and weights or settings alone cannot run. ` +
        "Export a PyTorch model to ONNX, with torch.onnx.export or Optimum, and add that file.",
    );
  }
  if (models.length > 1) {
    throw new Error(`Add one model at a time. Each of these may be one: ${namesOf(models)}.`);
  }
  const others = files.filter((file) => file !== modelFile(files));
  if (others.length && !isOnnx(files)) {
    throw new Error(`Only a model that ends in .onnx has data files. Remove ${namesOf(others)}.`);
  }
}

/** @param {string} text */
function readFlags(text) {
  const [stray] = text.replace(FLAG, "").match(/\S+/) ?? [];
  if (stray) {
    const forms = "--dim NAME=SIZE, --set INPUT=VALUE and --result TENSOR";
    throw new Error(`“${stray}” is not an option. The options are ${forms}.`);
  }
  return [...text.matchAll(FLAG)].map(([, key, word]) => [
    key,
    word.replace(/(['"])(.*?)\1/g, "$2"),
  ]);
}

/**
 * @param {File[]} files
 * @param {string} name It may be empty.
 * @param {string} flags The importer's.
 */
export function uploadRequest(files, name, flags) {
  const [model, query] = [modelFile(files), name ? [["name", name]] : []];
  if (!isOnnx(files)) {
    const type = JSON_FILE.test(model.name) ? "application/json" : "application/octet-stream";
    return { path: `v1/graphs?${new URLSearchParams(query)}`, body: new Blob([model], { type }) };
  }
  const body = new FormData();
  body.append("model", model);
  for (const file of files) if (file !== model) body.append("data", file);
  return { path: `v1/imports?${new URLSearchParams([...query, ...readFlags(flags)])}`, body };
}
