// Requests to the service, with the token that this tab keeps.

export const isSignedIn = () => Boolean(sessionStorage.token);

export function signOut() {
  delete sessionStorage.token;
}

export async function ask(route, options = {}) {
  const token = sessionStorage.token;
  // The browser would refuse to send it, and that looks like a service that is down.
  if (/[^ -~]/.test(token)) {
    signOut();
    throw new Error("The token has a character that no token has, such as a curly quote. Paste it again without that.");
  }
  const headers = { Authorization: `Bearer ${token}`, ...options.headers };
  const answer = await fetch(`v1/${route}`, { ...options, headers }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (answer.status === 401) {
    // Another may have been given while this request was under way.
    if (token === sessionStorage.token) signOut();
    throw new Error("The token is missing or wrong. Sign in with the service's.");
  }
  if (!answer.ok) {
    const detail = (await answer.json().catch(() => ({}))).detail ?? `The service answered ${answer.status}.`;
    throw Object.assign(new Error(detail), { status: answer.status });
  }
  return answer;
}

export const json = async (route, options) => (await ask(route, options)).json();

export async function download(route, name) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await ask(route)).blob());
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}
