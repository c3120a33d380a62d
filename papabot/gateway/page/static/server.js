// Fetches pages from the server.

// Returns the page and its final address. If that fails, the error's message is fit to show.
export async function load(address, options) {
  let response, text;
  try {
    response = await fetch(address, options);
    text = await response.text();
  } catch {
    throw new Error("The server does not answer. Is papabot serve still running?");
  }
  if (response.status === 401) throw new Error("The server has restarted. Open the new link that papabot serve printed.");
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!response.ok) throw new Error(page.getElementById("reason")?.textContent ?? text);
  return { page, url: new URL(response.url) };
}

// Runs a job again and again. A slow run earns the server a rest, but never a long one.
export function repeat(job) {
  const run = async () => {
    const started = performance.now();
    await job();
    setTimeout(run, document.hidden ? 10000 : Math.min(Math.max(1000, 2 * (performance.now() - started)), 3000));
  };
  setTimeout(run, 1000);
}
