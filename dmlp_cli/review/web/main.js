import { backend } from "dmlp/backend";
import { showCards } from "dmlp/gallery";
import "dmlp/header";
import "dmlp/keys";
import "dmlp/overview";

await backend.start();
await showCards();
