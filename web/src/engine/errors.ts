import type { ErrorCode } from "./api";

/** Its message is fit to show to a visitor. After "download" or "device-lost", calling `load` again may work. */
export class SteerscopeError extends Error {
  override name = "SteerscopeError";

  constructor(
    readonly code: ErrorCode,
    message: string,
  ) {
    super(message);
  }
}
