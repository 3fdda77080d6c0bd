// The one backend of this page, and its news.
import { data, signal } from "dmlp/dom";
import { fileBackend } from "dmlp/file_backend";
import { serverBackend } from "dmlp/server_backend";

const news = signal();

export const onNews = news.on;
export const backend = (data.is_served ? serverBackend : fileBackend)(news.tell);
