// Calls a base URL with Java's own HttpClient and its defaults, and prints what it gets.

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandlers;
import java.net.http.WebSocket;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

class Caller {
    public static void main(String[] args) throws Exception {
        // A stream that is held back would otherwise keep this waiting for ever.
        CompletableFuture.delayedExecutor(2, TimeUnit.MINUTES).execute(() -> System.exit(1));
        String base = args[0];
        HttpClient http = HttpClient.newHttpClient();

        HttpRequest order = HttpRequest.newBuilder(URI.create(base + "/echo"))
                .header("Breakerd-Priority", "critical").expectContinue(true).POST(BodyPublishers.ofString("an order")).build();
        HttpResponse<String> reply = http.send(order, BodyHandlers.ofString());
        System.out.println(reply.statusCode() + " " + reply.headers().firstValue("Breakerd-Upstream").get() + " " + reply.body());

        try (Stream<String> events = http.send(HttpRequest.newBuilder(URI.create(base + "/events")).build(), BodyHandlers.ofLines()).body()) {
            System.out.println(events.findFirst().get());
        }

        CompletableFuture<String> echoed = new CompletableFuture<>();
        WebSocket socket = http.newWebSocketBuilder().buildAsync(URI.create(base.replace("http:", "ws:") + "/socket"), new WebSocket.Listener() {
            @Override
            public CompletionStage<?> onText(WebSocket from, CharSequence text, boolean last) {
                echoed.complete(text.toString());
                return null;
            }
        }).get();
        socket.sendText("hello", true);
        System.out.println("the socket said " + echoed.get());
        System.exit(0);
    }
}
