// Rows and verdicts from `dmlp review`. `file_backend.js` offers the same for a page that is one file.

const POLL_MS = 1500;
const token = `?token=${encodeURIComponent(new URLSearchParams(location.search).get("token"))}`;

async function call(name, body) {
  const response = await fetch(`api/${name}${token}`, { method: "POST", body: JSON.stringify(body) }).catch(() => {
    throw new Error("dmlp review does not answer. If you started it again, open the new address that it printed. Verdicts that show as saved are safe.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export function serverBackend(onNews) {
  const seen = { since: 0, fit: -1 };

  function take(news) {
    // An answer that a later one has overtaken would bring old verdicts back.
    if (news.since < seen.since) return;
    Object.assign(seen, { since: news.since, fit: news.fit });
    onNews(news);
  }

  async function poll() {
    await call("news", seen).then(take, (error) => onNews({ trouble: error.message }));
    setTimeout(poll, POLL_MS);
  }

  return {
    start: poll,
    queue: (shown, count) => call("queue", { shown, count }),
    matches: (filters) => call("matches", { filters, ...seen }).then(({ news, ...found }) => (take(news), found)),
    cards: (fit, rows) => call("cards", { fit, rows }),
    outlines: (fit, rows) => call("outlines", { fit, rows }),
    record: (changes) => call("verdicts", { changes, ...seen }).then(take),
    picture: (row, size) => `pictures/${size}/${row}${token}`,
  };
}
