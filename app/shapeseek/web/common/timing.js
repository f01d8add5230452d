// Promises that wait for time or for the user.

// A release outside the window may never be reported.
const MAX_CLICK_SECONDS = 1;

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

let pendingClick = null;

addEventListener(
  "pointerdown",
  ({ target }) => {
    if (!target.closest("button, a")) return;
    const release = new Promise((resolve) =>
      addEventListener("pointerup", resolve, { once: true }),
    );
    pendingClick = Promise.race([release.then(() => sleep(0)), sleep(MAX_CLICK_SECONDS)]);
  },
  { capture: true },
);

/** Wait for a click in progress, which is lost if its button is replaced before the release. */
export const waitForClick = () => pendingClick;
