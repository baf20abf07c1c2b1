interface Window {
  freighterApi?: typeof import("@stellar/freighter-api");
  /** The test's stand-in for the extension's background page. */
  askExtension(request: object): Promise<object>;
}
