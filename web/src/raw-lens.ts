/** The lens that every site has. It needs no translator, and the engine computes it with each step. */
export const RAW_LENS = "raw";
