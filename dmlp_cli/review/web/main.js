// The guard on double clicks comes first, so that it sees each click before any other listener.
import "dmlp/gestures";
import { backend } from "dmlp/backend";
import "dmlp/bulk";
import { showCards } from "dmlp/gallery";
import "dmlp/header";
import { paintUndo } from "dmlp/judging";
import "dmlp/keys";
import "dmlp/overview";
import { loadSteps } from "dmlp/steps";

await backend.start();
loadSteps();
paintUndo();
await showCards();
