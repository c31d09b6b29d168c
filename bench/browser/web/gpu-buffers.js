// Counts the bytes of GPU buffers that were made and neither destroyed nor collected, in the workers that a page starts.

const channel = new BroadcastChannel("gpu-buffers");

export function watchWorkers() {
  globalThis.Worker = class extends Worker {
    constructor(url, options) {
      const source = `import "${import.meta.url}"; import "${url}";`;
      super(URL.createObjectURL(new Blob([source], { type: "text/javascript" })), options);
    }
  };
}

export function liveBytes() {
  channel.postMessage("count");
  return new Promise((resolve) =>
    channel.addEventListener("message", ({ data }) => resolve(data), { once: true }),
  );
}

if (!globalThis.document) {
  let bytes = 0;
  const live = new FinalizationRegistry((size) => {
    bytes -= size;
  });
  const { createBuffer } = GPUDevice.prototype;
  const { destroy } = GPUBuffer.prototype;
  GPUDevice.prototype.createBuffer = function (descriptor) {
    const buffer = createBuffer.call(this, descriptor);
    live.register(buffer, buffer.size, buffer);
    bytes += buffer.size;
    return buffer;
  };
  GPUBuffer.prototype.destroy = function () {
    if (live.unregister(this)) bytes -= this.size;
    destroy.call(this);
  };
  channel.onmessage = () => channel.postMessage(bytes);
}
