// A chat with unmodified Transformers.js, from `npm install`.
// The model comes from the Hugging Face Hub, or with ?models=/folder/ from this site.
// ?model=, ?dtype= and ?tokens= choose another model, its weights and the longest reply.
// ?server= and #token= fill in the server's address and its token.

const repository = new URL("..", import.meta.url);
const TRANSFORMERS = `${repository}node_modules/@huggingface/transformers/dist/transformers.js`;
// This is the server's /onnxruntime.mjs. It must load before Transformers.js. The page takes the
// repository's copy, so that a link with ?server= cannot choose which script runs here.
/** @type {typeof import("../app/web/types/onnxruntime.js")} */
const { install } = await import(`${repository}app/web/built/onnxruntime.mjs`);

const query = new URLSearchParams(location.search);
const MODEL = query.get("model") ?? "HuggingFaceTB/SmolLM2-135M-Instruct";

const [serverForm, chatForm] = document.forms;
const [address, token, input] = document.getElementsByTagName("input");
const [connect, send, stop] = document.getElementsByTagName("button");
const [settings] = document.getElementsByTagName("details");
const [bar] = document.getElementsByTagName("progress");
const [log] = document.querySelectorAll("[role=log]");
const [status] = document.querySelectorAll("[role=status]");

/**
 * @param {string} doing
 * @param {{loaded: number, total: number}} [bytes]
 */
function showProgress(doing, bytes) {
  const amount =
    bytes && `${Math.round(bytes.loaded / 1e6)} of ${Math.round(bytes.total / 1e6)} MB`;
  status.textContent = amount ? `${doing}: ${amount}` : `${doing}…`;
  if (bytes?.total) bar.value = bytes.loaded / bytes.total;
  else bar.removeAttribute("value");
}

/**
 * @param {string} className
 * @param {string} textContent
 */
const addMessage = (className, textContent) =>
  log.appendChild(Object.assign(document.createElement("p"), { className, textContent }));

/**
 * Adds text to a reply, and keeps its end in view unless the reader has scrolled up.
 * @param {Element} reply
 * @param {string} text
 */
function extend(reply, text) {
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  reply.append(text);
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

let loads = 0;

async function load() {
  bar.hidden = false;
  showProgress("Starting");
  install({
    url: address.value,
    token: token.value.trim() || undefined,
    onProgress: (progress) =>
      progress.stage === "upload"
        ? showProgress("Sending the model to the server", progress)
        : showProgress("The server is importing the model"),
  });

  // After one failure, Transformers.js fails all later calls. A new fragment gives a new copy of it.
  const library = await import(`${TRANSFORMERS}#${loads++}`);
  const localModelPath = query.get("models");
  if (localModelPath) {
    Object.assign(library.env, {
      localModelPath,
      allowLocalModels: true,
      allowRemoteModels: false,
    });
  }
  const generate = await library.pipeline("text-generation", MODEL, {
    device: "auto",
    dtype: query.get("dtype") ?? "q4",
    progress_callback(/** @type {any} */ event) {
      if (event.status === "progress_total") showProgress("Fetching the model", event);
    },
  });
  bar.hidden = true;
  return { library, generate };
}

/** @type {{library: any, generate: any} | undefined} */
let loaded;

function unload() {
  loaded?.generate.dispose();
  loaded = undefined;
}

/** @type {{role: string, content: string}[]} */
let conversation = [];

/**
 * @param {string} content
 * @param {Element} reply
 */
async function answer(content, reply) {
  const { library, generate } = (loaded ??= await load());
  const stopping = new library.InterruptableStoppingCriteria();
  stop.onclick = () => stopping.interrupt();
  stop.disabled = false;
  status.textContent = "Reading the conversation…";

  const asked = performance.now();
  let [count, first] = [0, 0];
  const streamer = new library.TextStreamer(generate.tokenizer, {
    skip_prompt: true,
    callback_function: (/** @type {string} */ text) => extend(reply, text),
    token_callback_function() {
      const now = performance.now();
      first ||= now;
      const rate = count && `, then ${((1000 * count) / (now - first)).toFixed(1)} tokens a second`;
      const wait = ((first - asked) / 1000).toFixed(1);
      status.textContent = `Token ${++count}. The first took ${wait} s${rate || ""}.`;
    },
  });
  const [{ generated_text }] = await generate([...conversation, { role: "user", content }], {
    max_new_tokens: Number(query.get("tokens") ?? 256),
    do_sample: false,
    stopping_criteria: stopping,
    streamer,
  });
  conversation = generated_text;
}

/**
 * Does one thing at a time, and tells whether it succeeded. After a failure, the next thing loads
 * the model afresh.
 * @param {() => Promise<void>} action
 */
async function attempt(action) {
  connect.disabled = send.disabled = true;
  try {
    await action();
    return true;
  } catch (error) {
    status.textContent = `Failed: ${error}\nPress ${loaded ? "Send" : "Connect or Send"} to try again.`;
    settings.open ||= !loaded;
    unload();
    return false;
  } finally {
    connect.disabled = send.disabled = false;
    stop.disabled = bar.hidden = true;
  }
}

function connectToServer() {
  return attempt(async () => {
    unload();
    loaded = await load();
    settings.open = false;
    status.textContent = "Ready.";
  });
}

serverForm.onsubmit = (event) => {
  event.preventDefault();
  connectToServer();
};

chatForm.onsubmit = async (event) => {
  event.preventDefault();
  const question = input.value;
  const [asked, reply] = [addMessage("user", question), addMessage("assistant", "")];
  log.scrollTop = log.scrollHeight;
  input.value = "";
  input.focus();
  if (await attempt(() => answer(question, reply))) return;
  // The conversation is as it was, and the question is ready to be sent again.
  asked.remove();
  reply.remove();
  input.value = [question, input.value].filter(Boolean).join(" ");
};

address.value = query.get("server") ?? address.value;
if (location.hash.startsWith("#token=")) {
  token.value = decodeURIComponent(location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname + location.search);
}
connectToServer();
