// Calls one exported function and prints its result as JSON. Loads no other module, so that startup can be measured.
const [module, name, input] = process.argv.slice(2);
const output = await (await import(module))[name](JSON.parse(input));
console.log(JSON.stringify(output ?? null));
// stdin ends when the parent process has finished with the result, or has exited.
process.stdin.on("end", () => process.exit()).resume();
