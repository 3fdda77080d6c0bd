// The one backend of this page, and its news.
import { data } from "dmlp/dom";
import { fileBackend } from "dmlp/file_backend";
import { serverBackend } from "dmlp/server_backend";

const listeners = [];

export const onNews = (listener) => listeners.push(listener);
export const backend = (data.is_served ? serverBackend : fileBackend)((news) => listeners.forEach((listener) => listener(news)));
