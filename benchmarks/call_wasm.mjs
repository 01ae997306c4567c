// Calls the one function of a wasm32 model whose arguments are all tensors, for other_machines.py.
//
//   node call_wasm.mjs LOADER FOLDER
//
// FOLDER/inputs.json lists each argument's array type and shape, and FOLDER/in.N holds its bytes.
// The bytes of the result's leaves go to FOLDER/out.N, and their shapes are printed.
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [loader, folder] = process.argv.slice(2);
const { load } = await import(pathToFileURL(loader));
const [call] = Object.values((await load()).functions);

const inputs = JSON.parse(readFileSync(`${folder}/inputs.json`)).map(([type, shape], i) => ({
  data: new globalThis[type](new Uint8Array(readFileSync(`${folder}/in.${i}`)).buffer),
  shape,
}));
const leaves = Object.values(call(...inputs));
leaves.forEach((leaf, i) => writeFileSync(`${folder}/out.${i}`, leaf.data));
console.log(JSON.stringify(leaves.map((leaf) => leaf.shape)));
